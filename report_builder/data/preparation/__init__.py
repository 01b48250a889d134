"""`prepare`: one row for each unit, from an assignment log, tables to join and events."""
