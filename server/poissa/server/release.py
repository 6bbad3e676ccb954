"""One registered version, as it is cached on disk and handed to the workers."""

from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel

from poissa.model import Model, load_model


class Release(BaseModel):
    name: str
    version: int
    model_file: str  # the text itself, so that no worker depends on a file staying in place

    def load(self) -> Model:
        """Parse and check the model; ModelFileError if it cannot forecast."""
        with TemporaryDirectory() as folder:
            path = Path(folder, "model.json")
            path.write_text(self.model_file, encoding="utf-8")
            return load_model(path)
