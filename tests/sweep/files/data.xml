<items><item/><item/></items>
