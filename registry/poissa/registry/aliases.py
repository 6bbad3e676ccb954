"""A registered model's aliases, and the line of champions that `rollback` walks back."""

from typing import TYPE_CHECKING

from poissa.registry.names import CHALLENGER, CHAMPION

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import RegisteredModel

_HISTORY_TAG = "champions"
_HISTORY_LENGTH = 200


class Aliases:
    """A model's aliases as read at one moment. A change that stops halfway does no harm."""

    def __init__(self, client: "MlflowClient", registered: "RegisteredModel") -> None:
        self._client, self._name = client, registered.name
        self.versions = {alias: int(number) for alias, number in registered.aliases.items()}
        self.champion = self.versions.get(CHAMPION)
        self._history = [int(number) for number in registered.tags.get(_HISTORY_TAG, "").split()]
        if self.champion is not None and self._history[-1:] != [self.champion]:
            self._history.append(self.champion)  # the alias was moved with MLflow's own tools

    @property
    def had_champion(self) -> bool:
        return bool(self._history)

    def earlier_champions(self, existing: set[int]) -> list[int]:
        """Former champions that still exist, oldest first: the last is the one to go back to."""
        earlier = [number for number in self._history if number in existing]
        while earlier and earlier[-1] == self.champion:
            earlier.pop()
        return earlier

    def challenge(self, number: int) -> None:
        self._client.set_registered_model_alias(self._name, CHALLENGER, str(number))

    def promote(self, number: int) -> None:
        self._crown(number)
        self._write_history([*self._history, number])

    def go_back(self, earlier: list[int]) -> None:
        self._write_history(earlier)
        self._crown(earlier[-1])

    def _crown(self, number: int) -> None:
        self._client.set_registered_model_alias(self._name, CHAMPION, str(number))
        if self.versions.get(CHALLENGER) == number:
            self._client.delete_registered_model_alias(self._name, CHALLENGER)

    def _write_history(self, history: list[int]) -> None:
        text = " ".join(map(str, history[-_HISTORY_LENGTH:]))
        self._client.set_registered_model_tag(self._name, _HISTORY_TAG, text)
