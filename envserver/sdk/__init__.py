"""What a simulator in another language, or in an old Python, includes. See docs/simulators.md."""

from pathlib import Path

SDK_PATH = Path(__file__).parent
