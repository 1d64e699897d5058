"""What the bodies of the editor's routes share."""

from pydantic import BaseModel, ConfigDict

from wirework.core.problems import Problem, Severity


class Shape(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class ProjectProblem(Shape):
    severity: Severity
    code: str
    message: str
    file: str | None
    line: int | None


def project_problem(problem: Problem) -> ProjectProblem:
    return ProjectProblem.model_validate(problem, extra="ignore")
