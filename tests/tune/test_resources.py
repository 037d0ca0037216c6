import pytest

from mi_ray.tune.resources import Request, gpu_share


@pytest.mark.parametrize(
    ("needed_gib", "gpu_gib", "cpus", "trials", "share"),
    [
        (2, 80, 16, 99, 0.125),
        (15, 80, 16, 99, 0.25),
        (2, 80, 2, 99, 0.5),
        (2, 80, 16, 1, 1),
        (30, 16, 16, 99, 1),
    ],
)
def test_the_share_holds_the_model_and_leaves_no_memory_idle(needed_gib, gpu_gib, cpus, trials, share):
    assert gpu_share(needed_gib, gpu_gib, cpus, trials) == share


def test_a_node_holds_as_many_trials_as_its_scarcer_resource_allows():
    assert [Request(1, 0.25).fits({"CPU": cpus, "GPU": 1}) for cpus in (2, 16)] == [2, 4]
    assert Request(1, 0.25).fits({"CPU": 16}) == 0
