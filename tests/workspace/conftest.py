import pytest

from fleet.workspace.sandbox.backends import NoSandbox, sandbox_name


@pytest.fixture(params=["bubblewrap", "landlock"])
def confined(request):
    """The name of each sandbox that this machine has."""
    try:
        sandbox_name(request.param)
    except NoSandbox:
        pytest.skip(f"this machine has no {request.param}")
    return request.param
