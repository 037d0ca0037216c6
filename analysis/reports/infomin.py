from mi_ray.analysis.page import Page


def build(study) -> Page:
    return Page("", ["x"])
