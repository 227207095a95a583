"""The code that generates the built-in horse. `python -m motionrec.body.horse` writes `horse.npz` again."""
