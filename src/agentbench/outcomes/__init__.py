"""What an agent's run leaves: how it ended, what it said and what it changed."""

from agentbench.outcomes.capture import Baseline
from agentbench.outcomes.changes import (
    Changes,
    apply_changes,
    from_stored,
    perhaps_masked,
    rewritten,
    stored_form,
)
from agentbench.outcomes.collected import as_additions
from agentbench.outcomes.folder_copy import SharedCopy
from agentbench.outcomes.modes import only_mode_changed
from agentbench.outcomes.notices import (
    MASKED_OUTPUT_WARNING,
    ROOT_FOLDER_WARNING,
    is_masked,
    is_patch_cut,
    perhaps_masked_warnings,
    still_masked_warning,
)
from agentbench.outcomes.outcome import Ending, Failure, Outcome, collected_of
from agentbench.outcomes.root_folder import RootCopy

__all__ = [
    "MASKED_OUTPUT_WARNING",
    "ROOT_FOLDER_WARNING",
    "Baseline",
    "Changes",
    "Ending",
    "Failure",
    "Outcome",
    "RootCopy",
    "SharedCopy",
    "apply_changes",
    "as_additions",
    "collected_of",
    "from_stored",
    "is_masked",
    "is_patch_cut",
    "only_mode_changed",
    "perhaps_masked",
    "perhaps_masked_warnings",
    "rewritten",
    "still_masked_warning",
    "stored_form",
]
