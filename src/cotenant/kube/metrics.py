"""What every daemon reports about its use of the API server."""

from prometheus_client import Counter, Gauge

REQUESTS = Counter("cotenant_api_requests", "Requests to the API server; code 0 is no answer.", ["method", "code"])
LISTS = Counter("cotenant_cache_lists", "Times a watch cache was filled from a full list.", ["kind"])
MALFORMED = Counter("cotenant_cache_malformed_objects", "Objects skipped because they could not be read.", ["kind"])
CACHE_AGE = Gauge("cotenant_cache_age_seconds", "Time since the server last confirmed a watch cache.", ["kind"])
CACHE_VERSION = Gauge("cotenant_cache_resource_version", "The version that a watch cache has reached.", ["kind"])
LEADER = Gauge("cotenant_leader", "1 while this process holds the Lease.", ["lease"])
QUEUE_DEPTH = Gauge("cotenant_queue_depth", "Keys waiting for a worker.", ["queue"])
QUEUE_RETRIES = Counter("cotenant_queue_retries", "Keys whose handling failed and was scheduled again.", ["queue"])
EVENTS_DROPPED = Counter("cotenant_events_dropped", "Kubernetes events that could not be written.")
