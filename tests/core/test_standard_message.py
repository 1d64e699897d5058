import dataclasses

from wirework import StandardMessage


def test_a_message_is_a_dataclass_of_its_five_parts_alone():
    message = StandardMessage.of({"a": [1]})
    assert dataclasses.asdict(message) == message.to_dict()
    assert dataclasses.replace(message, content="2").value == 2
