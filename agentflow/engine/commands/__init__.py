"""What people and programs can ask of the engine. A refusal changes nothing."""
