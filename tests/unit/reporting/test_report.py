import pytest

from prevspark import PrevsparkError
from prevspark.reporting.destination import SIGNATURE, check_destination, write_page


def test_an_earlier_report_is_replaced_and_no_temporary_file_stays(tmp_path):
    file = tmp_path / "new" / "report.html"
    for text in ("first", "둘째"):
        write_page(SIGNATURE + text, check_destination(str(file)))
    assert file.read_text("utf-8") == SIGNATURE + "둘째"
    assert list(file.parent.iterdir()) == [file]


def test_anything_else_is_refused(tmp_path):
    (tmp_path / "index.html").write_text("<!doctype html>mine")
    with pytest.raises(PrevsparkError, match="not a report, and was left untouched"):
        check_destination(tmp_path / "index.html")
    with pytest.raises(PrevsparkError, match="is a folder"):
        check_destination(tmp_path)
    with pytest.raises(PrevsparkError, match="Give a local path"):
        check_destination("s3://bucket/report.html")
    with pytest.raises(PrevsparkError, match="cannot be written"):
        write_page("text", tmp_path / "index.html" / "report.html")
