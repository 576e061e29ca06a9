"""The request fields for optimistic concurrency control, which the labeling and study endpoints share."""

from pydantic import BaseModel, Field

from traitface.annotation.database import Revision


class SaveRequest(BaseModel):
    revision: str | None = Field(None, pattern=r"^[A-Za-z0-9_-]{1,40}$", description="The ID of this save.")
    replaces: list[str] = Field([], description="The revisions that this save may overwrite.")

    def get_revision(self) -> Revision:
        return Revision(self.revision, self.replaces) if self.revision else Revision(replaces=self.replaces)
