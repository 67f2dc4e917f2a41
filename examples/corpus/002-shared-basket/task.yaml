date: 2025-09-15
timeout: 30
