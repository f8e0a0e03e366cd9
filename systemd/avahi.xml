<?xml version="1.0"?>
<service-group>
  <name replace-wildcards="yes">Hearthgate on %h</name>
  <service>
    <type>_http._tcp</type>
    <port>80</port>
  </service>
</service-group>
