import pytest

from faintly.errors import InputError, UsageError
from faintly.model.length import Length


@pytest.mark.parametrize(
    ("text", "pixels"),
    [
        ("200", (100, 100)),
        ("200 Å", (100, 100)),
        ("20nm", (100, 100)),
        ("0.02µm", (100, 100)),
        ("108PX", (108, 108)),
        ("180:220A", (90, 110)),
        ("180a-220a", (90, 110)),
    ],
)
def test_lengths_are_read_as_people_type_them(text, pixels):
    assert Length.parse(text, bare_unit="A").to_px(2.0, "A") == pytest.approx(pixels)


@pytest.mark.parametrize(
    "text", ["", "px", "0", "-5", "220:180", "1,5um", "10px:20A", "3ft", "nan"]
)
def test_what_is_no_length_is_refused(text):
    with pytest.raises(UsageError):
        Length.parse(text, bare_unit="A")


def test_an_unknown_pixel_size_never_becomes_one():
    with pytest.raises(InputError, match="`pixel_size_"):
        Length(200, 200, "A").to_px(None, "A")
