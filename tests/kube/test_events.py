from cotenant.kube import events, metrics
from cotenant.kube.events import EventRecorder
from cotenant.model import kinds
from tests.bed import objects
from tests.kube.helpers import running, until
from tests.kube.scripted import answer, failure, item


async def test_events_show_in_kubectl_describe(client, plane):
    node, pod = plane.api.create(objects.node("n1")), plane.api.create(objects.pod("web"))
    recorder = EventRecorder(client)
    async with running(recorder.run()):
        recorder.warning(kinds.NODE, "n1", "Hot", "cpu is at 91%" + "!" * 5000, uid=node["metadata"]["uid"])
        recorder.normal(kinds.POD, "default/web", "Moved", "to n2", uid=pod["metadata"]["uid"])
        await until(lambda: len(plane.api.list("Event", "default", fields="source=cotenant")) == 2)
    assert "cpu is at 91%" in plane.kubectl("describe", "node", "n1").stdout
    assert "to n2" in plane.kubectl("describe", "pod", "web").stdout


async def test_a_repeat_raises_the_count_and_outlives_the_events_expiry(client, api):
    def counts():
        return [event["count"] for event in api.list("Event", "default", fields="reason=Hot")]

    recorder = EventRecorder(client, repeat_seconds=0)
    async with running(recorder.run()):
        for count in (1, 2, 3):
            recorder.warning(kinds.NODE, "n1", "Hot", "again")
            await until(lambda count=count: counts() == [count])
            if count == 2:
                api.delete("Event", api.list("Event", "default", fields="reason=Hot")[0]["metadata"]["name"])


async def test_a_storm_of_repeats_is_one_write_and_a_failed_write_stops_nothing(scripted):
    scripted.then(failure(403), answer(item("e")), answer(item("e")))
    recorder = EventRecorder(scripted.client)
    async with running(recorder.run()):
        recorder.normal(kinds.NODE, "n1", "Refused", "x")
        for _ in range(100):
            recorder.normal(kinds.NODE, "n1", "Repeated", "x")
        await until(lambda: scripted.requests)
    assert len(scripted.requests) == 2


async def test_with_the_server_away_events_are_dropped_rather_than_hoarded(scripted):
    recorder, before = EventRecorder(scripted.client), metrics.EVENTS_DROPPED._value.get()
    for number in range(events.MAX_WAITING + 25):
        recorder.normal(kinds.NODE, f"n{number}", "Hot", "x")
    assert metrics.EVENTS_DROPPED._value.get() - before == 25
