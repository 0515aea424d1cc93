"""What a survey teaches: beams by angle, powers by place, and routes."""
