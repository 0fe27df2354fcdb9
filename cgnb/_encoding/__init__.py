"""All reading of users' cells: from a table or a row to the numbers and category codes that terms take."""
