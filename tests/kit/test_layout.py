import pytest
from hypothesis import given
from hypothesis import strategies as st

from tickgate.kit import OptionError
from tickgate.kit.layout import Quantity


@pytest.mark.parametrize(
    ("keys", "wire", "value"),
    [
        ({"type": "uint32"}, "01020304", 0x01020304),
        ({"type": "uint32", "order": "cdab"}, "03040102", 0x01020304),
        ({"type": "uint32", "order": "badc"}, "02010403", 0x01020304),
        ({"type": "uint32", "order": "little"}, "04030201", 0x01020304),
        ({"type": "uint64", "order": "cdab"}, "0506030401020000", 0x010203040506),
        ({"type": "int8"}, "fe", -2),
        ({"type": "int16", "scale": 0.1}, "fffd", -0.3),
        ({"type": "uint8", "offset": -40}, "1e", -10),
        ({"type": "int16", "bits": [4, 11]}, "0ff0", -1),
        ({"type": "float32"}, "3dcccccd", 0.1),
        ({"type": "float64", "order": "dcba"}, "000000000000f8bf", -1.5),
        ({"type": "bool", "bits": [9]}, "0200", True),
        ({"type": "bool8", "bits": [7]}, "80", True),
        ({"labels": {"0": "off", "0x10": "bulk"}}, "0010", "bulk"),
    ],
)
def test_bytes_and_value_give_each_other(keys, wire, value):
    assert Quantity(**keys).decode(bytes.fromhex(wire)) == value
    assert Quantity(**keys).encode(value).hex() == wire


@pytest.mark.parametrize(
    ("keys", "wire"),
    [
        ({"type": "int16", "no_value": [0x8000]}, "8000"),
        ({"type": "int16", "no_value": [-32768]}, "8000"),
        ({"type": "float32"}, "7fc00000"),
        ({"type": "float32"}, "ff800000"),
        ({"type": "float32", "no_value": [-1]}, "bf800000"),
    ],
)
def test_a_code_for_no_value_is_never_a_number(keys, wire):
    assert Quantity(**keys).decode(bytes.fromhex(wire)) is None


def test_a_number_with_no_label_keeps_all_its_digits():
    assert Quantity("uint32", labels={"0": "off"}).decode((12345678).to_bytes(4)) == "12345678"


def test_a_value_past_the_type_is_sent_as_the_nearest():
    assert [Quantity("int8").encode(value).hex() for value in (-1e9, 1e9)] == ["80", "7f"]


@given(st.binary(min_size=4, max_size=4), st.sampled_from(["abcd", "cdab", "badc", "dcba"]), st.integers(-512, 511))
def test_writing_some_bits_leaves_the_others(data, order, value):
    middle = Quantity("int32", order, bits=[5, 14])
    written = middle.encode_into(data, value)
    assert middle.decode(written) == value
    for other in Quantity("uint32", order, bits=[0, 4]), Quantity("uint32", order, bits=[15, 31]):
        assert other.decode(written) == other.decode(data)


@pytest.mark.parametrize(
    "keys",
    [{"scale": 0}, {"min": 2, "max": 1}, {"bits": [16]}, {"bits": [0], "type": "float32"}, {"labels": {"on": "1"}}],
)
def test_a_layout_that_cannot_be_names_its_key(keys):
    with pytest.raises(OptionError) as raised:
        Quantity(**keys)
    assert raised.value.key == next(iter(keys))
