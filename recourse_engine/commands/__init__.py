"""One job each, on a stored run or before one."""
