"""The barn station: server, pages, database, Modbus and cameras."""
