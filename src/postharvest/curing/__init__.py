"""Schedules, limits, advice and alarms, as pure logic."""
