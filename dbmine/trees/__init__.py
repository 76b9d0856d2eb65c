"""Decision trees, on arrays. The algorithm is C4.5 release 8 (Quinlan, 1993 and 1996), with the tolerances of J48."""
