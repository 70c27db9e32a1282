"""Seeded inputs. What they generate never changes, so that recorded figures stay comparable."""
