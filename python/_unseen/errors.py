class Error(ValueError):
    """A fault that the user can mend. `cause` names the file or option and what is wrong, and `remedy` what to do."""

    __module__ = "unseen"

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}\n  fix: {self.remedy}"
