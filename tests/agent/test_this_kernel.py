import pytest

from tests.agent.on_a_kernel import KernelCases


@pytest.mark.root
class TestThisKernel(KernelCases):
    pass
