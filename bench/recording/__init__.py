"""Makes the stored run for bench/record.py, and presents it for bench/report.py."""

from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
