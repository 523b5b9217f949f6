from components.curricula.uniform import Uniform
from components.types import Task

TASKS = [Task(str(number), "prompt") for number in range(10)]


def started(seed=0):
    curriculum = Uniform()
    curriculum.start(TASKS, seed)
    return curriculum


def ids(tasks):
    return [int(task.id) for task in tasks]


def test_each_epoch_has_every_task_once_in_a_new_order():
    curriculum = started()
    drawn = ids(task for _ in range(5) for task in curriculum.draw(4))
    assert sorted(drawn[:10]) == sorted(drawn[10:]) == list(range(10))
    assert drawn[:10] != drawn[10:]


def test_the_order_follows_the_seed():
    assert ids(started(1).draw(10)) == ids(started(1).draw(10)) != ids(started(2).draw(10))


def test_it_goes_on_from_its_saved_state():
    first, second = started(), started()
    first.draw(7)
    second.load_state_dict(first.state_dict())
    assert ids(second.draw(8)) == ids(first.draw(8))
