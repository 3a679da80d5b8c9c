import pytest

from sdm_maxent.records.occurrences import read_occurrences


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("records") / "Lynx.csv"

    def read_text(text, encoding="utf-8", **options):
        path.write_bytes(text.encode(encoding))
        return read_occurrences(path, **options)

    return read_text


@pytest.fixture(scope="module")
def read_column(read):
    """Read records of one place that differ in these further fields."""

    def read_fields(header, fields, **options):
        return read(f"x;y;{header}\n" + "".join(f"1.5;2.5;{f}\n" for f in fields), **options)

    return read_fields
