"""A comparison as sentences, tables and pages."""
