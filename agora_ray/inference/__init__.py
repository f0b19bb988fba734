"""Runs trained parts: steps worlds and streams views. No Ray, socket or clock is in here."""
