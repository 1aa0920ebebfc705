<domain xmlns:n='urn:nsev:guest:1'><title>urn:nsev:guest:1</title>
<metadata><!-- <n:guest/> --><n:guest xmlns:n='urn:a'><![CDATA[<guest xmlns='urn:nsev:guest:1'/>]]></n:guest></metadata>
<devices><n:guest/></devices></domain>
