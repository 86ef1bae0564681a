"""One JSON object a line, on stderr."""

import json
import logging
from datetime import UTC, datetime
from typing import Any

_logger = logging.getLogger("wheresplat")


def log(event: str, level: int = logging.INFO, *, trace: bool = False, **fields: Any) -> None:
    _logger.log(level, event, exc_info=trace, extra={"fields": fields})


def configure_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    _logger.handlers.clear()  # the command line's, which writes plain lines
    _logger.setLevel(logging.INFO)
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # it quotes bodies


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["trace"] = self.formatException(record.exc_info)
        return json.dumps(entry)
