import pytest

from tests.support.peers import NodeProcess, Orthanc


@pytest.fixture
def orthanc(tmp_path):
    """Not yet started."""
    orthanc = Orthanc(tmp_path)
    yield orthanc
    orthanc.kill()


@pytest.fixture
def start_node(tmp_path):
    nodes = []

    def start(destinations, **options):
        nodes.append(NodeProcess(tmp_path, destinations, **options))
        nodes[-1].start()
        return nodes[-1]

    yield start
    for node in nodes:
        node.kill()
