"""What the tests and the demo share: running Ansible against lab nodes, and modules inside a simulation."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/fixtures"
COLLECTIONS = ROOT / ".cache/collections"
