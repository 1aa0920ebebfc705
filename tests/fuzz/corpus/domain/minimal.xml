<domain type='kvm'>
    <name>a</name>
    <memory>4096</memory>
    <os>
        <type>hvm</type>
    </os>
</domain>
