"""What someone who plans a job asks of a prediction: its speed, cost and memory, and the best setting."""
