"""Installing a version of Hearthgate beside the running one, trying it, and going back if it fails.

    updater       what can be asked for: check, install, roll back
    switch        the journal, and the steps from one version to another
    judge         whether a version protects as well as the last did
    releases      the repository's tags, and wheels
    versions      building a version's environment, and the link that says which one runs
    system_files  the units and other files that a version puts outside its folder
    state_copy    copying the state folder, and putting it back
    rescue        a copy of this package, which ends an interrupted update
    status        what root publishes, and the flags by which the admin site asks
    layout        where all of that is
    commands      running programs, as root or as the services' user

The install script runs this package from a checkout, and the boot runs it from the rescue copy. So it may
import only the standard library, `hearthgate.errors` and `hearthgate_models.files`.

It runs as root, and the services' user may be hostile. Whatever touches the state folder runs as that user.
"""
