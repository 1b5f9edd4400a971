"""What the patches share: how they meet a script's calls and models, and how they say what they did."""
