def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.stats.get("passed", [])
    if total := sum(dict(report.user_properties).get("instructions", 0) for report in reports):
        terminalreporter.write_line(f"{total:,} instructions agree with nvdisasm")
