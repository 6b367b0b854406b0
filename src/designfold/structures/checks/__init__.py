"""The design checks that turn a static solution into utilizations: members, deflections and global stability."""
