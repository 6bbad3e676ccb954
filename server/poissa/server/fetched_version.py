"""One registered version, as it is cached on disk and handed to the workers."""

from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel, Field

from poissa.model import Model, load_model


class FetchedVersion(BaseModel):
    """Its fields are the format of the cache."""

    name: str
    version: int
    # The text itself, so that no worker depends on a file staying in place.
    model_file: str = Field(repr=False)

    def load(self) -> Model:
        """Parse and check the model; ModelFileError if it cannot forecast."""
        with TemporaryDirectory() as folder:
            path = Path(folder, "model.json")
            path.write_text(self.model_file, encoding="utf-8")
            return load_model(path)
