import pytest

from motionrec.samples.studio import generate_studio, write_studio


@pytest.fixture(scope="session")
def studio():
    """Two thirds of a second of a generated trot, with its truth."""
    return generate_studio(20)


@pytest.fixture(scope="session")
def studio_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studio é")
    write_studio(folder, generate_studio(8))
    return folder
