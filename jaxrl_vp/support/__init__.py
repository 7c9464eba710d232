"""Plumbing that knows nothing of learning: files, text, spreadsheets and a safe linear solve."""
