"""Chat models behind one interface. A provider's library is imported when it is first used."""
