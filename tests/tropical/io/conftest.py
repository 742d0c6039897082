import pytest

import tropical


@pytest.fixture
def file(tmp_path):
    """Writes text, in which " / " parts the lines, or bytes. The name says nothing of the format."""

    def write(content):
        path = tmp_path / "file.dat"
        path.write_bytes(content if isinstance(content, bytes) else content.replace(" / ", "\n").encode())
        return path

    return write


@pytest.fixture
def read(file, x64):
    return lambda content, square=True, **options: tropical.io.read(file(content), square, **options)
