"""Reading reference answers."""


def reads_as_maths(answer: str) -> bool:
    return any(character.isdigit() for character in answer)
