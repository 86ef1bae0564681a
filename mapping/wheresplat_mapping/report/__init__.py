"""One self-contained web page about a map: `write_report(site, "report.html")`."""

from wheresplat_mapping.report.page import write_report

__all__ = ["write_report"]
