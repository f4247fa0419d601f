"""Routes for programs: the JSON API and Atom output feeds."""
