// In force only when there is no policy folder. It permits all that the guards leave.

@id("default-permit")
permit (principal, action, resource);
