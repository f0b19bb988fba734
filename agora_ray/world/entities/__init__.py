"""The world of a game that is learned whole: one table of entities, and no rule. models/dynamics/ advances it."""
