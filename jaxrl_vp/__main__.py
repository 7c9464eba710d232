"""`python -m jaxrl_vp` runs the command line."""

from jaxrl_vp.cli import main

if __name__ == "__main__":
    main()
