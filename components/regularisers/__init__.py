"""Terms that are added to the policy loss, and the reference models that some of them compare the policy with."""
